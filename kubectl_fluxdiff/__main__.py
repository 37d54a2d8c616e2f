from kubectl_fluxdiff.cli.main import main

main()
