from lineagewatch.cli.main import main

main()
