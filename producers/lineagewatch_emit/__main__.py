from lineagewatch_emit.cli import main

main()
