function tests = testInterrupts()
    % TESTINTERRUPTS Ctrl-C, as a real SIGINT to an Octave that reads commands at its prompt.

    tests = localfunctions;
end

function ctrlCEndsEveryWaitWithinAFifthOfASecond()
    skipUnless(isOctave(), 'MATLAB takes Ctrl-C only from a terminal');
    gpuferry.newTotal('Name', 'unused');
    gpuferry.newTotal('Name', 'short');
    gpuferry.accumulate('short', place(magic(600)));
    old = gpuferry.exportArray(place(1), 'Name', 'old');
    waits = {'importArray(''never''', ['importArray(''old'', ''After'', ''' old ''''], ...
             'sum({''old'', ''never''}, ''Release'', true', 'reduce(''max'', ''never''', ...
             'cat(1, ''never''', 'describe(''never''', 'accumulate(''never'', A', ...
             'collect(''unused''', 'collect(''short'', 2, ''Release'', true'};

    % Each wait is interrupted five times. Two must be quick, since a busy machine can delay any.
    tries = repmat(waits, 5, 1);
    report = 'gpuferry.exportArray(1, ''Name'', ''step'');';
    lines = strcat(report, 'gpuferry.', tries(:), ', ''Timeout'', Inf);');
    last = {report; 'gpuferry.accumulate(''short'', A); clear A; exit(0);'};
    session = Process([{'A = place(magic(600));'}; lines; last], '', true);
    step = gpuferry.describe('step', 'Timeout', 60);
    delays = zeros(size(tries));
    for k = 1:numel(tries)
        pause(0.03 + 0.05 * rand);
        started = tic;
        kill(session.Pid, SIG().INT);
        step = gpuferry.describe('step', 'After', step.ticket, 'Timeout', 60);
        delays(k) = toc(started);
    end
    expectSuccess(session);
    fprintf('Ctrl-C took a median of %.3f s, at most %.3f s\n', median(delays(:)), max(delays(:)));
    assert(all(sum(delays < 0.2) >= 2), 'seconds, a column for each wait: %s', mat2str(delays, 2));

    expectArray(gpuferry.collect('short', 2), 2 * magic(600));
    assert(gpuferry.clear == 4);
end

function aCollectKeepsItsTimeoutWhileAnAdderIsSuspended()
    skipUnless(isOctave(), 'the signals are sent by Octave''s kill');
    total = gpuferry.newTotal('Name', 't');
    adder = Process({'A = place(ones(1500));'
                     'while true, gpuferry.accumulate(''t'', A); end'});
    gpuferry.describe(total, 'Timeout', 60);

    % Only some of the stops fall in the middle of an addition.
    cause = '';
    for attempt = 1:200
        pause(0.03);
        kill(adder.Pid, SIG().STOP);
        try
            gpuferry.collect(total, 'Timeout', 0.2);
        catch failure
            assert(strcmp(failure.identifier, 'gpuferry:timeout'), failure.message);
            cause = regexp(failure.message, 'still adding', 'match', 'once');
        end
        kill(adder.Pid, SIG().CONT);
        if ~isempty(cause)
            break
        end
    end
    assert(~isempty(cause), 'no collect timed out on an addition under way');
    [S, count] = gpuferry.collect(total, 'Timeout', 60, 'Release', true);
    expectArray(S, count * ones(1500));
    wait(adder);
end

function anInterruptedRunDoesNotChangeTheNext()
    skipUnless(isOctave(), 'MATLAB takes Ctrl-C only from a terminal');

    % The client is interrupted while it and a worker add. The worker goes on adding.
    % Its loop drops no gpuArray, since Octave swallows a Ctrl-C in the stand-in's destructor.
    start = 't = gpuferry.newTotal(''sum'', ''Name'', ''run'');';
    client = Process({[start 'A = place(1000); while true, gpuferry.accumulate(t, A); end']
                      [start 'for k = 1:100, gpuferry.accumulate(t, place(k)); pause(0.001); end']
                      'S = gpuferry.collect(t, 100, ''Release'', true);'
                      'gpuferry.exportArray(S, ''Name'', ''result''); exit(0);'}, '', true);
    worker = Process({'run = gpuferry.describe(''run'', ''Timeout'', 60);'
                      'gpuferry.accumulate(run.ticket, place(1000));'
                      'gpuferry.exportArray(1, ''Name'', ''adding'');'
                      'try'
                      '  while true, gpuferry.accumulate(run.ticket, place(1000)); end'
                      'catch failure'
                      '  assert(strcmp(failure.identifier, ''gpuferry:gone''), failure.message);'
                      'end'});
    awaitName(worker, 'adding');
    signal(client, 'INT');
    expectSuccess(client);
    expectSuccess(worker);
    expectArray(gpuferry.importArray('result', 'Release', true), 5050);
    assert(gpuferry.clear == 1);
end
