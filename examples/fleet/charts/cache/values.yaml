memory: 64mb
