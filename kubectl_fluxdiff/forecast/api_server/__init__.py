"""What the API server does with an object, as far as that can be told without one."""
