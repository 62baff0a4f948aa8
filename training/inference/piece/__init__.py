"""A web page that draws a network by itself, with no server and no connection."""
