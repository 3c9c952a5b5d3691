"""One importer for each format. Each turns a file and its found start into drafts."""
