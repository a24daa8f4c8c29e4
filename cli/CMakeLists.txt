# The rondo command.
