from scalesplit.cli.main import main

main()
