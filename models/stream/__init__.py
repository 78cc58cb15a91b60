"""Event time, windows and keys, as the local stream and the Beam transforms share them."""
