"""Making a workspace, a problem and its variants, and listing and retiring those."""
