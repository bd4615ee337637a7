function tests = testQueues()
    % TESTQUEUES Queues, and additions with an id.

    tests = localfunctions;
end

function valuesComeOutInOrderUntilTheEnd()
    q = gpuferry.newQueue;
    values = {place(magic(4)), struct('pixels', place(single(ones(800))), 'n', 2), 'text', []};
    cellfun(@(value) gpuferry.put(q, value), values);
    gpuferry.closeQueue(q);
    gpuferry.closeQueue(q);
    expectError('closed', 'gpuferry.put: ', @() gpuferry.put(q, 1));
    expectArray(gpuferry.take(q, 'Location', 'host'), magic(4), false);
    for k = 2:4
        [value, ok] = gpuferry.take(q);
        assert(ok);
        expectTree(value, values{k});
    end
    [value, ok] = gpuferry.take(q);
    assert(isequal(value, []) && isequal(ok, false));
    expectError('closed', 'gpuferry.take: ', @() gpuferry.take(q));
    gpuferry.release(q);
    expectError('gone', '', @() gpuferry.take(q));
end

function aFullOrEmptyQueueTimesOutAndLosesNothing()
    gpuferry.newQueue('Name', 'q', 'Capacity', 1);
    try
        [~, ~] = gpuferry.take('q', 'Timeout', 0.12);
        error('a timeout was taken for the end');
    catch failure
        assert(strcmp(failure.identifier, 'gpuferry:timeout'), '%s', failure.message);
    end
    gpuferry.put('q', place(1));
    expectError('timeout', 'is full', @() gpuferry.put('q', place(2), 'Timeout', 0));
    expectError('timeout', '0.12 s', @() gpuferry.put('q', place(2), 'Timeout', 0.12));
    expectError('mismatch', 'is a queue', @() gpuferry.importArray('q'));
    expectArray(gpuferry.take('q', 'Timeout', 0), 1);
    expectError('timeout', 'no value', @() gpuferry.take('q', 'Timeout', 0));
    for capacity = {0, -1, 1.5, NaN, [], 'many'}
        expectError('invalidArgument', '''Capacity''', ...
                    @() gpuferry.newQueue('Capacity', capacity{1}));
    end
    gpuferry.release('q');
end

function listShowsDepthAndCapacity()
    gpuferry.newQueue('Name', 'bounded', 'Capacity', 16);
    gpuferry.closeQueue(gpuferry.newQueue('Capacity', Inf));
    gpuferry.put('bounded', ones(1, 8));
    gpuferry.put('bounded', ones(1, 8));
    gpuferry.exportArray(1);
    gpuferry.newTotal;
    held = gpuferry.list;
    assert(isequal({held(1:3).type}, {'queue', 'queue', 'double'}) && held(1).bytes == 128);
    assert(isequal([held.depth; held.capacity; held.closed], [2 0 0 0; 16 Inf 0 0; 0 1 0 0]));
    expectText(evalc('gpuferry.list'), '2 of 16', 'closed queue', '1 export, 1 total and 2 queues');
    gpuferry.clear;
end

function eachValueReachesOneTakerThroughASmallQueue()
    % The others start first, so they wait for the names too.
    worker = {'[A, ok] = gpuferry.take(''in'');'
              'while ok, gpuferry.put(''out'', A); [A, ok] = gpuferry.take(''in''); end'};
    workers = {Process(worker), Process(worker)};
    gpuferry.newQueue('Name', 'out');
    gpuferry.newQueue('Name', 'in', 'Capacity', 2);
    for k = 1:100
        gpuferry.put('in', place(k));
    end
    gpuferry.closeQueue('in');
    cellfun(@expectSuccess, workers);
    taken = arrayfun(@(k) gpuferry.take('out', 'Location', 'host', 'Timeout', 0), 1:100);
    left = gpuferry.list('out');
    assert(isequal(sort(taken), 1:100) && left.depth == 0);
    gpuferry.clear;
end

function anInterruptedTakerLosesNoValue()
    skipUnless(isOctave(), 'MATLAB takes Ctrl-C only from a terminal');
    gpuferry.newQueue('Name', 'q');
    gpuferry.put('q', place(1));
    gpuferry.put('q', place(2));
    session = Process({'useTimers(@pressCtrlC); A = gpuferry.take(''q'');'
                       'exit(exist(''A'', ''var''));'}, '', true);
    expectSuccess(session);
    expectArray(gpuferry.take('q'), 1);
    gpuferry.release('q');
end

function aValueThatCannotBeReturnedStaysAtTheFront()
    skipUnless(hasStandIn(), 'only the stand-in can run out of memory at will');
    q = gpuferry.newQueue;
    gpuferry.put(q, gpuArray(1));
    gpuferry.put(q, gpuArray(2));
    mxgpu('before', 'mxGPUCreateGPUArray', 'error(''parallel:gpu:array:OOM'', ''no room'');');
    expectError('outOfMemory', '1 queue', @() gpuferry.take(q));
    expectArray(gpuferry.take(q), 1);
    gpuferry.release(q);
end

function aRepeatedIdCountsOnce()
    t = gpuferry.newTotal;
    big = intmax('int64');
    for id = {1, int8(1), place(1), 0, -1, big, big - 1, uint64(big)}
        gpuferry.accumulate(t, place(1), 'Id', id{1});
    end
    for id = {1.5, NaN, Inf, [], [1 2], 'a', 1i, 2^53, intmax('uint64')}
        expectError('invalidArgument', '''Id''', @() gpuferry.accumulate(t, 1, 'Id', id{1}));
    end
    expectArray(gpuferry.collect(t, 5), 5);
    gpuferry.accumulate(t, place(7), 'Id', 1);
    expectArray(gpuferry.collect(t, 1, 'Release', true), 7);
end
