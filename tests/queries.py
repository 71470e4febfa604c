MAIN_QUERY = """
{ gitOpsApps(where: {project: ["org-00"]}) { nodes {
    name sync health revision appliedRevision
    history { deployId revision deployedAt }
    cd { namespace path phase message }
    appSetValues { values(path: "image.tag") }
    declaration { path automated }
    palette { name ready profile { name version } } } } }
"""
