apiVersion: v2
name: gitops-gateway
description: A GraphQL federation subgraph over Argo CD, git and Palette
type: application
version: 0.2.0
appVersion: 0.2.0
