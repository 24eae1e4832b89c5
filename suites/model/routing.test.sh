#!/usr/bin/env bash
PATH=$PWD/suites/model:$PATH
. suites/lib/herdr-routing.sh
