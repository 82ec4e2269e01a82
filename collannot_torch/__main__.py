from collannot_torch.cli import main

main()
