# make -f examples/interview/Makefile RECORDING=interview.m4a NAMES=s1=Ann,s2=Bob
HERE := $(dir $(lastword $(MAKEFILE_LIST)))
SEPCLI ?= sepcli
PYTHON ?= python
WORK ?= build/interview
RECORDING ?= $(WORK)/interview.m4a
NAMES ?= s1=Host,s2=Guest
MODEL ?= openai/whisper-base
LANGUAGE ?= en

# Passed through the environment, so that spaces and quotes in them stay text.
export RECORDING NAMES

.PHONY: transcript
.DELETE_ON_ERROR:

transcript: $(filter $(WORK)/interview.m4a,$(RECORDING))
	$(SEPCLI) separate "$$RECORDING" -o $(WORK)/out
	$(SEPCLI) export $(WORK)/out --format clips --rename "$$NAMES" -o $(WORK)/clips
	$(PYTHON) $(HERE)transcribe.py $(WORK)/clips/clips.csv --model $(MODEL) --language $(LANGUAGE) > $(WORK)/transcript.txt
	@cat $(WORK)/transcript.txt

$(WORK)/interview.m4a:
	$(SEPCLI) mix $(HERE)../demo/enrol --conversation --length 45 --turn 4,8 --overlap 0.5,1.5 -o $(WORK)/ref
	$(PYTHON) $(HERE)encode_m4a.py $(WORK)/ref/mix/conversation-000.wav $@
