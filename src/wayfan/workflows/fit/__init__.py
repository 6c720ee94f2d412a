"""`wayfan fit`: from the organiser's files to a blended submission, in a given time."""
