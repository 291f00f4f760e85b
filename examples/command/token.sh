# A pretend service. A token is the path of a file, and works while that exists.
case $1 in
create) mktemp ;;
revoke) rm -f "$(cat)" ;;
esac
