# The extract of nightly-import.sh, which sets `scripts` and `rows` in the environment.
orders.gz:
	"$$scripts/extract.py" "$$rows" | sort -t , -k 2,2n | gzip -1 >$@
