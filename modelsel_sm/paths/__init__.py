"""The paths that linear structures share, and several paths combined into one."""
