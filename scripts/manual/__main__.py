import argparse

from scripts import demo
from scripts.manual import flags, pictures
from scripts.testbed.local_cluster import LocalCluster
from scripts.testbed.workspace import workspace


def main() -> None:
    parser = argparse.ArgumentParser("python -m scripts.manual", description="Write the generated parts of the manual.")
    parser.add_argument("part", nargs="?", choices=("flags", "pictures"), help="default: both")
    part = parser.parse_args().part
    if part != "pictures":
        flags.PAGE.write_text(flags.page(), encoding="utf-8")
    if part != "flags":
        with workspace() as folder, LocalCluster(folder / "cluster") as cluster:
            checkout = demo.deploy_fleet(folder, cluster)
            demo.change_fleet(checkout, cluster)
            for file, picture in pictures.draw(checkout).items():
                file.write_text(picture, encoding="utf-8")


if __name__ == "__main__":
    main()
