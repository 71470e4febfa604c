"""A GraphQL federation subgraph over Argo CD, git and Palette."""
