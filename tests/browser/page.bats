#!/usr/bin/env bats
# The HTML report and the flame graph, in headless Chromium. With SCREENSHOTS=DIR, pictures of the
# pages are kept there.

load ../helpers
load ../streams
load ../ap-render

# drive FILE: takes the steps on standard input, and prints their answers on one line.
drive() {
	{
		cat
		[[ -z ${SCREENSHOTS-} ]] || echo "shot $SCREENSHOTS/$BATS_TEST_NUMBER-$1.png"
	} | timeout 120 python3 "$BATS_TEST_DIRNAME/drive.py" "$1" | paste -sd'|'
}

# An expression for a call's rectangle, and one for its share of the picture in percent.
call() {
	printf '%s' "\$\$('.calls g').find(g => g.firstChild.textContent.startsWith('$1\\n')).children[1]"
}

width() {
	echo "Math.round(100 * $(call "$1").getBoundingClientRect().width / $(call all).getBoundingClientRect().width)"
}

@test "a real deadlock: the verdict is on the first screen, and the graph's text fits its boxes" {
	stage causes/cycles:mixed
	stacks -p "$pid" | diagnose | ap-render -f html >page.html
	equal "$(drive page.html <<-'STEPS'
		print $('h1 + .lines .critical').textContent.slice(0, 21)
		print $('h1 + .lines').getBoundingClientRect().bottom < innerHeight
		print $$('.waits .node.cycle').length
		print $$('.waits .node').every(n => [...n.querySelectorAll(':scope > text')].every(t => t.getBBox().width < n.querySelector('rect').getBBox().width))
		size 420 800
		print document.documentElement.scrollWidth <= innerWidth
	STEPS
	)" 'Deadlock of 3 threads|true|6|true|true'
}

@test "light and dark follow the reader, and the button overrules" {
	diagnose <"$convoy" | ap-render -f html >page.html
	local paper='print getComputedStyle(document.body).backgroundColor'
	equal "$(drive page.html <<-STEPS
		scheme light
		$paper
		scheme dark
		$paper
		click \$('.theme')
		$paper
		scheme light
		click \$('.theme')
		$paper
	STEPS
	)" 'rgb(255, 255, 255)|rgb(20, 23, 28)|rgb(255, 255, 255)|rgb(20, 23, 28)'
}

@test "a flame graph hovers, zooms, searches and hides the idle, alone and in a page" {
	shop | ap-render -f flame >flame.svg
	shop | ap-render -f html >page.html
	for file in flame.svg page.html; do
		equal "$(drive "$file" <<-STEPS
			hover $(call book)
			print \$('.details').textContent
			click $(call serve)
			print [$(width book), $(width rest)]
			click \$('.reset')
			print $(width book)
			click \$('.controls input')
			type PRI
			print \$('.matched').textContent
			click \$('.idle')
			print [$(width book), $(width rest), $(call price).getAttribute('x')]
			print \$('.matched').textContent
			click \$('.idle')
			print $(width rest)
		STEPS
		)" '3 threads, 30.0%: 3 blocked — book|[60,0]|30|20.0% match|[60,0,"60%"]|40.0% match|50'
	done
}

@test "groups of threads fold and filter, and the idle come last" {
	shop | ap-render -f html >page.html
	equal "$(drive page.html <<-'STEPS'
		print $$('.groups summary b').map(b => +b.textContent)
		print $$('.groups pre').length
		click $('.groups summary')
		print $('.groups [open] pre').innerText.match(/^\w+/gm)
		click $('.tools input')
		type serve RUNNING
		print $('.status').textContent
		type t7
		print $('.groups .who').textContent
		type nowhere
		print $$('.groups details').length
	STEPS
	)" '[3,2,5]|0|["book","serve","main"]|2 of 10 threads, with 1 stack|7 (t7)|0'
}

@test "markup in names stays text" {
	hostile >stream
	ap-render -f html stream >page.html
	ap-render -f flame stream >flame.svg
	equal "$(drive page.html <<-'STEPS'
		click $('.unfold')
		print [$$('img').length, $$('script:not([type])').length, $$('main a').length]
		print ['h1', '.waits', '.calls', '.groups'].map(part => $(part).textContent.includes('</script><script>alert(1)'))
	STEPS
	)" '[0,1,0]|[true,true,true,true]'
	equal "$(drive flame.svg <<<"print [\$\$('img').length, \$\$('script').length]")" '[0,1]'
}

@test "10,000 different stacks make few elements, and any one can be found" {
	maze 10000 | ap-render -f html >page.html
	equal "$(drive page.html <<-'STEPS'
		print $$('*').length < 30000
		print $$('.groups details').length
		click $('.more')
		print $$('.groups details').length
		click $('.tools input')
		type seat_9876
		print $('.groups [open] mark').textContent.trim()
	STEPS
	)" 'true|50|100|seat_9876 in app'
}

@test "a chain of 10,000 locks is cut short, with a count of the rest" {
	chain 10000 | ap-render -f html >page.html
	equal "$(drive page.html <<<"print [\$\$('.waits .node').length <= 42, \$('.waits .more text').textContent]")" '[true,"9980 more threads"]'
}

@test "a real series has a timeline, and a diff has bars for its changes" {
	stage sleeping-holder
	stacks -p "$pid" -n 10 -i 1 | diagnose >series
	ap-render -f html series >page.html
	equal "$(drive page.html <<<"print \$\$('.timeline title').filter(t => t.textContent.startsWith('10 blocked')).length")" 10
	ap-diff <(shop) series | ap-render -f html >diff.html
	equal "$(drive diff.html <<<"print ['.grew i', '.shrank i'].map(kind => \$\$(kind).some(bar => bar.offsetWidth > 0))")" '[true,true]'
}
