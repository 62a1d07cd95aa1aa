#!/usr/bin/env python
from flowrs.cli import main

if __name__ == "__main__":
    main()
