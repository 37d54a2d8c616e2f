"""The steps by which Flux's controllers turn files into objects."""
