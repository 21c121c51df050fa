"""What a run is given, for the interpreter and the devices alike."""
