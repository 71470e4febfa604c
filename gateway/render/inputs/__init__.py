"""Works out which files Argo CD reads to render an app."""
