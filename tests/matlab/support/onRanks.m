function onRanks(count, suite, body)
    % ONRANKS Run the local function BODY of a suite, with a Group, here and in COUNT - 1 others.
    %   The suite is asked for it by name.

    others = cell(1, count - 1);
    for index = 2:count
        join = sprintf('gpuferry.Group(''g'', %d, %d, ''Timeout'', 60)', index, count);
        others{index - 1} = Process({sprintf('feval(%s(''%s''), %s);', suite, body, join)});
    end
    try
        feval(feval(suite, body), gpuferry.Group('g', 1, count, 'Timeout', 60));
    catch failure
        if strcmp(failure.identifier, 'gpuferry:peerLost')
            cellfun(@expectSuccess, others); % whose own failure says more
        end
        rethrow(failure);
    end
    cellfun(@expectSuccess, others);
end
