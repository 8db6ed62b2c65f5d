def of(name, arguments, options, result, is_for_gpu):
    return [], []
