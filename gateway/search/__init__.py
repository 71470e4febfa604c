"""The filter terms that search what apps are made of: their tools, images, charts, files and deployed values.

Each term gives, for each app, True, False or the error that leaves the app in doubt.
"""
