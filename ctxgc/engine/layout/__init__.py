"""From a heap to the payload that is sent."""
