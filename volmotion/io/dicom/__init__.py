"""DICOM: scans, cines, structures and registrations."""
