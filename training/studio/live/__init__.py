"""Live performance: signals drive a picture, whose frames go to every open window, and can be recorded."""
