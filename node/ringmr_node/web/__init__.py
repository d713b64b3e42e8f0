"""What routes share: reading bodies and writing replies, within the limits on size, pace and memory."""
