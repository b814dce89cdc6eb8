# Installing, and the packages.
