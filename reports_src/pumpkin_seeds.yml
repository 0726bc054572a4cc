example: pumpkin_seeds
target: Class
title: Two varieties of pumpkin seed
note: >-
  Twelve measures of size and shape, most of them computed from the same two axes. Together they predict well, while no
  single coefficient can be read. Data from Koklu, Sarigil and Ozbek (2021).
