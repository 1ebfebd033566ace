from volmotion.cli import main

main()
