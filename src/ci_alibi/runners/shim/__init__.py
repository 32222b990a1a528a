"""The shim: a process that gets between a command and a driven runner."""
