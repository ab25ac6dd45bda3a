OBEY loop.inc
