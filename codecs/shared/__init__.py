"""What several formats spell alike, and the tools that all codecs read and write with."""
