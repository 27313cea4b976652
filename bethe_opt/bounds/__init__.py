"""Steps that prove something about a box: a floor under F, or a smaller box."""
