from jobseal_cli.main import main

main()
