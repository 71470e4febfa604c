"""Finds the commits that edited an Application, in the repositories of the app or the ApplicationSet that declares it.

Nothing records which commit set a spec. So the declarer is rendered at commits of its history, and what it gives is
compared with the settings that Argo CD recorded.
"""
