from flowrs.cli import main

main()
