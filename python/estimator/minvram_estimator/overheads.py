def see(name, arguments):
    pass
