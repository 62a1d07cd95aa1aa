#!/usr/bin/env python
from flowrs.__main__ import main

if __name__ == "__main__":
    main()
