subdir('ethdev')
subdir('impair')
subdir('ring')
