"""Works out what merging a revision would do to the fleet: which apps it changes, how, and with which risks."""
