"""Works out what an app's sources read and render."""
