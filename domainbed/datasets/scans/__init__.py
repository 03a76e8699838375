"""Medical volumes: files, geometry, preprocessing, patches, prediction and metrics.

Arrays are indexed [z, y, x]. Sizes and spacings that users see are [x, y, z], as in the files.
"""
