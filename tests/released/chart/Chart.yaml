apiVersion: v2
name: gitops-gateway
description: A GraphQL federation subgraph over Argo CD, git and Palette
type: application
version: 0.1.0
appVersion: 0.1.0
