# Tests that misbehave in the way that $FAULT names.
function(script name text)
  add_test("${name}" /bin/sh -c "${text}")
  if(ARGN)
    set_tests_properties("${name}" PROPERTIES ${ARGN})
  endif()
endfunction()

script(db_setup [[test "$FAULT" != fixture && echo clean > db]] FIXTURES_SETUP db)
script(db_query [[grep clean db]] FIXTURES_REQUIRED db LABELS database)
script(db_write [[echo dirty > db]] FIXTURES_REQUIRED db LABELS database)
script(db_cleanup [[rm -f db]] FIXTURES_CLEANUP db)
script("io c++ [utf-8] - read (old)..." [[case $FAULT in
  fail) printf 'reading\nerror: mismatch in process %s' $$; exit 3;;
  segv) kill -SEGV $$;;
  abort) kill -ABRT $$;;
  retry) test -e tried || { touch tried; echo '[  FAILED  ] A.a (1 ms)'; exit 1; };;
  nested) printf '[ RUN      ] A.a\na.cc:7: Failure\nValue of: ready\n[  FAILED  ] A.a (1 ms)\n'; exit 1;;
  hang) exec sleep 600;;
esac]])
script(pattern [[test "$FAULT" = pattern || echo fine]])
set_tests_properties(pattern PROPERTIES PASS_REGULAR_EXPRESSION "ok;fine")
script(early "true" COST 5)
script(skipper "exit 77" SKIP_RETURN_CODE 77)
script(off "false" DISABLED TRUE)
script(must_fail "false" WILL_FAIL TRUE)
script(reader "test ! -e litter")
script(litterer [[test "$FAULT" != litter || touch litter]])
