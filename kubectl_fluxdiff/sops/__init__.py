"""The SOPS file format, its checks and its decryption."""
