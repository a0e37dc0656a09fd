#!/usr/bin/env python
from ctxgc.management.cli import main

if __name__ == "__main__":
    main()
